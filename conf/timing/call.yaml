# one call and a wait, on the host clock (what a script feels)
name: call
