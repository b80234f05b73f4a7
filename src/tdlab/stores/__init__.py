"""Where value estimates live: tables and tile codings behind one interface."""
