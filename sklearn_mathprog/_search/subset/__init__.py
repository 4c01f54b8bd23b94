"""Best subsets by branch and bound.

`models` is the way in. `sizes` decides which size to search next, `tree` holds the open nodes, and
`node` bounds or splits one. `kernel` walks the subtrees that `tableau` sets up, and `perspective`
bounds what is too wide for that. `local` finds incumbents, and `ledger` keeps them. All work on a
`design`, and `fits` has the last word on the value of a subset.
"""
