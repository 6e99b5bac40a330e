# local; distributed for the library or under a launcher; mapped for a straggler
name: auto
