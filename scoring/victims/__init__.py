"""The search for the least harmful victims.

Whatever keeps the preemptor off a node is a *need*: so much CPU, a pod slot, so many pods that it may not
run beside. Each pod *gives* some of each need when it goes. A set of victims on one node is enough when it
gives at least every need, so this is a covering problem, and adding a victim never makes a set too small.
"""
