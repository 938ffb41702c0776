"""Stage 5: from pixels that change together to candidate objects."""
