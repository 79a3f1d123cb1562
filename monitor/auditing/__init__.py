"""The audit: who is worst off in one period, by how much, and what accounts for it.

It runs in four steps, and each needs only the one before:

1. `question`: what is asked, as a model's settings and the `Choices` for this audit.
2. `sampling/`: files, a frame or the store are counted into a `sample.Sample` for each model.
3. `analyses/`: each file studies one thing in a sample, such as DI, strata or error rates.
4. `findings`: `investigate` runs the analyses, and adds what was taken as given (`contract`), the
   results in plain words (`answers`), and what could not be looked at (`notes`).

`export/reports/audit/` shows the findings. To add an analysis, write its file, call it from
`findings`, and give it a table there. `counterfactual` stands apart: it calls a model.
"""
