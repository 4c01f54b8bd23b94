"""The mathematics: each training problem with its objective, bound and explicit program."""
