"""Every video's latest columns, in memory and kept level with the log.

Any column can be read, declared as a feature or not, and none of it depends on the online store.
"""

from nextwatch.store.catalogue.columns import Lists, Mask, Rows
from nextwatch.store.catalogue.following import Catalogue

__all__ = ["Catalogue", "Lists", "Mask", "Rows"]
