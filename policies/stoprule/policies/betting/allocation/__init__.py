"""Where `auto` sends pulls. It only affects how soon the answer comes, never whether it is true."""
