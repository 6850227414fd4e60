description: |
  Approximate sin(x) between 0 and pi with approximate(x), using only +, -, * and /.
  The score is the largest error, and lower is better.
minimize: true
evaluator:
  timeout: 30
