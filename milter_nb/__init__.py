"""A naive Bayes spam filter for Postfix and Sendmail."""
