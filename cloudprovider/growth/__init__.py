"""Growing nodes for stuck pods, and giving the room back.

Its loops are Grower, ReservationKeeper and Shrinker. They begin resizes, and write the fleet's
`reservations` and `given_up`, and a launch's `held`.
"""
