"""The topology that measured pairs show. docs/reference/topologies.md says what is assumed."""
