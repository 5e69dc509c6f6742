"""What every compiled kernel stands on: caching, structs, function pointers and small algebra."""
