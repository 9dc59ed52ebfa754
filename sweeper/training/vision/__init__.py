"""What tasks on a timm backbone share."""
