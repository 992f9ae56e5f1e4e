"""Two rankers on live traffic."""
