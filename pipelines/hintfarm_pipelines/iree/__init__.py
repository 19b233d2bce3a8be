"""The one boundary to the compiler: sessions, passes, flags, attribute spellings and IR helpers."""
