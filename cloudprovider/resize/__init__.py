"""Taking one machine from one size to another.

Its loops are Resizer, Siblings, BalloonKeeper and NodeMarker. They write a slot's `outcome`, and
its record's `resize`, `wanted`, `floor` and `resized`.
"""
