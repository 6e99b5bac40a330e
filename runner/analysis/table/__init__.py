"""How rows are grouped, located and pooled. Every finding, table and figure starts here."""
