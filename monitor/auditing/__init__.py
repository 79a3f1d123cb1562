"""The audit: who is worst off in one period, by how much, and what accounts for it.

It runs in four steps, and each needs only the one before:

1. A `Question` says what is asked: a model's settings, and the `Choices` for this audit.
2. `from_rows` or `from_store` counts the decisions into a `Sample` for each model.
3. Each analysis studies one thing in a sample, such as DI, strata or error rates.
4. `investigate` runs the analyses, and ranks what they found in one list of findings. The
   sentences, the colours, the charts and the gate all read that list.

`counterfactual` stands apart: it calls a model.
"""
