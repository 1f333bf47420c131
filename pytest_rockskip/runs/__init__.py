"""What runs of the tests leave behind: the run log, JUnit files, and the results read from them."""
