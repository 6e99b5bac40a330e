# pin, copy and unpin in each call
name: registered
