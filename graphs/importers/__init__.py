"""From the files that people have to task folders."""
