"""Takes, changes and drops orders through SQLAlchemy's ORM, with its default settings.

usage: alchemy_orders.py psycopg|psycopg2 setup|work, on the database that libpq's environment names
"""

import sys
from datetime import datetime, timedelta
from decimal import Decimal
from uuid import UUID

from sqlalchemy import ForeignKey, Numeric, String, create_engine, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

CUSTOMERS = 4000


class Base(DeclarativeBase):
    pass


class Customer(Base):
    __tablename__ = "customer"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(String(80))
    points: Mapped[int]
    note: Mapped[str | None]


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[UUID] = mapped_column(primary_key=True)
    customer: Mapped[int] = mapped_column(ForeignKey("customer.id"), index=True)
    total: Mapped[Decimal] = mapped_column(Numeric(12, 2))
    placed: Mapped[datetime]
    paid: Mapped[bool]


def work(session: Session) -> None:
    for n in range(CUSTOMERS):
        customer = Customer(name=f"O'Name {n}", points=n * n, note=None if n % 4 else "by phone")
        session.add(customer)
        session.flush()
        placed = datetime(2026, 1, 1) + timedelta(minutes=n)
        total = Decimal(n) / 4
        session.add(
            Order(id=UUID(int=n), customer=customer.id, total=total, placed=placed, paid=False)
        )
        session.commit()
    session.expunge_all()

    orders = [session.get_one(Order, UUID(int=n)) for n in range(CUSTOMERS)]
    for order in orders:
        order.paid = True
    for customer in session.scalars(select(Customer).order_by(Customer.id)):
        customer.points = customer.id * 17
    session.flush()
    for order in orders[::2]:
        session.delete(order)
    session.commit()


if __name__ == "__main__":
    engine = create_engine(f"postgresql+{sys.argv[1]}://")
    if sys.argv[2] == "setup":
        Base.metadata.create_all(engine)
    else:
        with Session(engine) as opened:
            work(opened)
