debian_packages chromium fonts-inter
