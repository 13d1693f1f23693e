"""Run a submission in a sandboxed process that can write only to its scratch directory.

    grader ── starts ──> fork server    imports torch once; never loads a test or a submission
                           ├─ runner        trusted; collects the tests, and forks the workers
                           └─ supervisor    one for each worker; forks, kills and reaps children
                                └─ child    applies the sandbox, then runs one submission

In the trusted processes: `launch`, `runner`, `session`, `process`, `resource_monitor` and
`stack_dump`. In the fork server, a supervisor and a child: `fork_server`, `child`, `backend`,
`linux_backend` and `self_test`. `framing` defines the messages between the two sides.
"""
