"""Methods made of many solves: local searches, enumeration, branch and bound."""
