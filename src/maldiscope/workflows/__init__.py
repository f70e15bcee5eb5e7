"""One function for each thing that a user does. Only here do the store, the methods and the reports meet."""
