"""The price reader: from any vendor's file to prices by date."""
