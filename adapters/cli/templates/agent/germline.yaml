benchmark:
  name: file
  path: tasks.csv  # Put your own questions and answers here.
  grader: exact
  description: Easy questions, whose answers must follow conventions that they do not state.

target:
  agent: miniagent
  folder: harness

# The components that may change. Make code rw to evolve the loop and the tools too.
scope: {prompt: rw, skill: rw, code: r}

algorithm: gepa
budget:
  generations: 10
