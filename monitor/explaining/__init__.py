"""Why an alert fired: the causes that the counts can show, the likeliest first."""
