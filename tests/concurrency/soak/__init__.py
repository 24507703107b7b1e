"""Writers, consumers, refreshes and DDL at once, on a throwaway server whose processes are killed at random."""
