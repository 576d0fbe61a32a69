"""Questions about IR. Nothing here changes a program."""
