fleet: redis://@@cache.internal
