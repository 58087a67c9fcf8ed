"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "commits",
        sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("table_name", sa.String, nullable=False),
        sa.Column("committed_at", sa.BigInteger, nullable=False),
        sa.Column("first_received", sa.BigInteger, nullable=False),
        sa.Column("last_received", sa.BigInteger, nullable=False),
        sa.Column("rows", sa.BigInteger, nullable=False),
        sa.Column("origin", sa.Text, nullable=False),
    )
    op.create_table(
        "segments",
        sa.Column("file", sa.String, primary_key=True),
        sa.Column("table_name", sa.String, nullable=False),
        sa.Column("first_position", sa.BigInteger, nullable=False),
        sa.Column("last_position", sa.BigInteger, nullable=False),
        sa.Column("rows", sa.BigInteger, nullable=False),
        sa.Column("is_import", sa.Boolean, nullable=False),
        sa.Column("undone_at", sa.BigInteger),
    )
    op.create_table(
        "inbox",
        sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("table_name", sa.String, nullable=False),
        sa.Column("rows", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "registry",
        sa.Column("definitions_version", sa.String, primary_key=True),
        sa.Column("proto", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "definitions",
        sa.Column("version", sa.String, primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "models",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("manifest", sa.Text, nullable=False),
    )
    op.create_table(
        "audits",
        sa.Column("file", sa.String, primary_key=True),
        sa.Column("requests", sa.BigInteger, nullable=False),
        sa.Column("values_compared", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "facts",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
    )
