"""What every pytest loads."""
