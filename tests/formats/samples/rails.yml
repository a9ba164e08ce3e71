# The shop's messages.
en:
  date:
    day_names: [Sunday, Monday]
    order:
    - :year
    - :month
    formats:
      long: "%B %d at noon"
  number:
    currency:
      format:
        unit: "USD"
        precision: 2
  buttons: &buttons
    save: Save the order  # on every page
    answer: 'It''s a beautiful day'
  basket:
    <<: *buttons
    title: &title "Good morning, %{name}!"
    heading: *title
    books:
      zero: The basket is empty.
      one: "%{count} book is in the basket."
      other: "%{count} books are in the basket."
    terms: |
      The house is small.

      Please close the door.
    help: >-
      Write to us if
      something is missing.
    total: ! '%<price>.2f is the price.'
    closed: false
