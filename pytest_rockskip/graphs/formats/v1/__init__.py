"""From a dumped FX graph to text that depends on the program alone. No torch in here."""
