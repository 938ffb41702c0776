"""Things that stay in place and flash, such as neurons in calcium imaging. They are found in the whole clip at once."""
