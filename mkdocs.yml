site_name: retrograd
site_description: Exact, fast derivatives of ordinary Python and NumPy loop code
site_dir: build/site
theme: readthedocs
strict: true
nav:
  - index.md
  - tutorial.md
  - language.md
  - numpy.md
  - functions.md
  - derivatives.md
  - debugging.md
  - tiers.md
  - solvers.md
  - sparse.md
  - parallel.md
  - kernels.md
  - gpu.md
  - memory.md
  - latency.md
  - errors.md
  - interop.md
  - examples.md
  - migrating.md
  - performance.md
  - api.md
  - architecture.md
