"""The audit: who is worst off in one period, by how much, and what accounts for it.

It runs in four steps, and each needs only the one before:

1. `question`: what is asked, as a model's settings and the `Choices` for this audit.
2. `sampling/`: files, a frame or the store are counted into a `sample.Sample` for each model.
3. `analyses/`: each file studies one thing in a sample, such as DI, strata or error rates.
4. `investigation` runs the analyses, and ranks what they found in one list of `findings`. The
   sentences (`answers`), the colours, the charts and the gate all read that list.

`counterfactual` stands apart: it calls a model.
"""
