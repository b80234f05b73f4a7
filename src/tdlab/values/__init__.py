"""Where estimates live: tables and linear weights behind one interface, and traces."""
