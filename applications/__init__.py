"""Applications built on the public hmmkit interface, and the ``hmmkit`` command."""
