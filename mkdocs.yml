site_name: retrograd
site_description: Exact, fast derivatives of ordinary Python, NumPy and SciPy code
site_dir: build/site
theme: readthedocs
strict: true
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - Start: [tutorial.md, examples.md, migrating.md]
  - Derivatives: [derivatives.md, debugging.md, special-points.md, solvers.md, memory.md]
  - Your code: [tiers.md, language.md, numpy.md, sparse.md, differences.md, interop.md]
  - Speed: [speed.md, parallel.md, gpu.md, kernels.md, performance.md, latency.md]
  - Reference: [api.md, functions.md, errors.md, glossary.md, architecture.md]
