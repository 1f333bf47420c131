"""The pytest that `audit` and `triage` run: one in which a test may crash, hang or ruin its process."""

# Set for a worker on another machine. A local one is given the controller's search path.
REMOTE_VARIABLE = "_ROCKSKIP_REMOTE_WORKER"
