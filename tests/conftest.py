from retrograd.pipeline import Pipeline

Pipeline.verifying = True
