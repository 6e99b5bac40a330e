# local; distributed for the library or under torchrun; mapped for a straggler
name: auto
