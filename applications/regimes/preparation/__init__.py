"""From prices to the moves that both estimators see, with flaws set aside."""
