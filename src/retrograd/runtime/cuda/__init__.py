"""Running on a GPU.

`driver` is all that is asked of one, and `gpu` a real one. Host code makes `requests`, for
`launches` and `arrays` on `streams`, or serves itself through a `queue`. `vendor` calls cuBLAS
and cuFFT, and `dlpack` shares arrays with other libraries.
"""
