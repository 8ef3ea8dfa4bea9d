"""What MSCGL is compared with. Importing this does not import torch; `registry` builds the methods."""
