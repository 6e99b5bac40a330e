"""Turn jobs into points, and place their ranks on devices."""
