shop:
    greeting: Good morning, %name%!
    # With the number of books
    books: '{0} The basket is empty.|{1} One book is here.|]1,Inf[ %count% books are here.'
shop.door: "The door is open."
Thank you: Thank you for your order.
