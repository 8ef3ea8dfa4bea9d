"""From users' files to graphs in memory."""
