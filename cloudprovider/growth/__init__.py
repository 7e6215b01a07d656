"""Growing nodes for stuck pods, and giving the room back.

Its loops are Grower, ReservationKeeper and Shrinker. They begin resizes, and write the fleet's
`reservations`, `given_up` and `growths`, and a launch's `held`.
"""
