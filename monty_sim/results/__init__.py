"""What runs leave behind: folders, tables and summaries."""
